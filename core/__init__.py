"""The numerics. Nothing here knows of HTTP, jobs or storage."""
