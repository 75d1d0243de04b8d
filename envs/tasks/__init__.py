"""The batched MuJoCo tasks."""
