"""Small services that every layer uses: names, files, display, threads and memory."""
