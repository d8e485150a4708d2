"""The views of all commands share these tables, charts, HTML pages and cards."""
