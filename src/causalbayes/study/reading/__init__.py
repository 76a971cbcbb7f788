"""Reading tables: a file becomes cells, the cells a layout, and each column numbers or labels."""
