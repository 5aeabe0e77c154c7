"""Small things that any layer may use: `files`, `wording`, `dtypes`, `background` calls, and `garbage` collection."""
