"""A folder or a file for each command, and the code that the commands share."""
