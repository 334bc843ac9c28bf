"""What every layer uses: errors, settings, files and formatting."""
