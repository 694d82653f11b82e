"""Model families. Each turns data into a quadratic loss, and refits itself on a support."""
