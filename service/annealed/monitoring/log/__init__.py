"""The prediction log: served rows and their answers, feedback on them, and what is made of both."""
