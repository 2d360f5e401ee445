"""Views of a program for people: statistics, graphs and the HTML page."""
