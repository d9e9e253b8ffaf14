"""Reading and writing programs: Paddle's files, and pirlite's own."""
