"""What every job needs: its options, its inputs, its engine and its summary."""
