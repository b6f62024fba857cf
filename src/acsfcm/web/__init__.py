"""What the report and the editor share: the viewer and its styles, and pictures in the form that it reads."""
