"""These modules fit linear heads to the stored features of a frozen backbone, and make teachers."""
