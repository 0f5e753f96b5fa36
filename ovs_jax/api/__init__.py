"""The public functions, on arrays and on video files."""
