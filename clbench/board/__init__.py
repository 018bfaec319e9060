"""From runs to boards: statistics, the site, comparisons and submissions."""
