"""Small things that any layer may use: `files`, `wording` for messages, `dtypes`, and `background` for Ctrl-C."""
