"""The figures and the report page. Each figure is drawn once, as plain SVG, for the page and for files."""
