"""What users describe: obstacles, goals and tasks."""
