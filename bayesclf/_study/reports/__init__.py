"""Pages for a reader who is no specialist. The fixed wording is in the HTML templates."""
