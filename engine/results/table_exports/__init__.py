"""Results as files of tables: CSV for scripts, and LaTeX and Markdown for papers."""
