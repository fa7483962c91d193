/* The text of conf/kubernetes/chart/files/, so that `inject` and the chart add the same things. */
#pragma once

extern const char chart_pod_yaml[], chart_rules_nft[], chart_transparent_nft[];
