"""What outlives a process: rows in SQL, and files in a folder or on S3."""
