"""What each instruction computes: one file for each family, one definition for each instruction."""
