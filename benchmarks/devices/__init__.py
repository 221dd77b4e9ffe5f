"""Error against compiled size on a microcontroller, beside emlearn."""
