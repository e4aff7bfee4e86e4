"""What a chart shows, for both renderers: the SVG of the report and the matplotlib figures."""
