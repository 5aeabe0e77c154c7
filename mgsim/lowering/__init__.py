"""A flat list of passes that do to a kernel what ptxas would."""
