"""What a run writes: tables, traces and pages."""
