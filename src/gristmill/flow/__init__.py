"""What passes between the stages of a build: rows and their types, splits of a source, and steps."""
