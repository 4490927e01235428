"""Files, processes, systemd, Docker, jobs and records."""
