"""Read a CORPUS argument, whatever its source and format, and store it as passages."""
