"""Everything that draws: boxes on pictures, charts and contact sheets."""
