#pragma once

#include <string>

namespace trainctl::dist {

struct Listener {
  int socket;
  int port;
};

/// Listens where no other interface can reach. Port 0 takes a free one.
Listener listen_on_loopback(int port);

/// The address of the interface by which this machine reaches `host`. Nothing is sent.
std::string own_address_towards(const std::string& host);

}  // namespace trainctl::dist
