"""The batched MuJoCo tasks: a body, its command, its reward terms and its events."""
