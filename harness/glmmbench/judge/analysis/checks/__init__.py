"""Does the model describe the data? Each check gives one line, and what to try when it fails."""
