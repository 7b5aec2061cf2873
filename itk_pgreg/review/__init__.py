"""Pages that take hand work in the browser, and the local server behind them."""
