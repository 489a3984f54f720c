idaten_add_test(graphs SOURCES random_network.cpp random_networks_test.cpp USES idaten_runtime)
