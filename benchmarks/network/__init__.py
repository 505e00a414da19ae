"""Traffic, slow links and large swarms."""
