"""Running an exported file, and checking what goes in and what comes out. Nothing here imports torch."""
