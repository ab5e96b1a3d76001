"""What every process needs: logs, metrics, child processes and budgets."""
