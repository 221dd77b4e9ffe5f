"""An HTTP process, and what the routes of every resource share."""
