"""What a table's cells say of its columns. It builds on parsing, which never imports it."""
