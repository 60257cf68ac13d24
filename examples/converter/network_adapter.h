// Shows the network to rules, and edits it as they did. Layers that stay are the same objects afterwards.
#pragma once

#include <rewrite/adapter.h>

#include "network.h"

namespace converter {

class NetworkAdapter final : public rewrite::Adapter {
 public:
  explicit NetworkAdapter(Network& network) : network_(network) {}

  rewrite::Graph describe() override;
  void replay(const rewrite::Journal& journal) override;

 private:
  Network& network_;
};

}  // namespace converter
