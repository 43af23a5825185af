"""Types, errors and concurrency utilities that every other package may import."""
