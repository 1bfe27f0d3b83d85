"""The steps that several calls share. The modules beside this folder define only public calls."""
