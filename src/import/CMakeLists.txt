lobula_add_layer_sources()
