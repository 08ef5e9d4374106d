"""Model checks and model choice, as typed results. `report/exhibits` phrases and draws them."""
