"""The bundled data sets, shipped as `featstore.data`."""
