"""What a fit returns and prints."""
