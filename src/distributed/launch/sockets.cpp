#include "distributed/launch/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <system_error>

#include "base/error.h"

namespace trainctl::dist {

Listener listen_on_loopback(int port) {
  const int listener = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int yes = 1;
  ::setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(static_cast<std::uint16_t>(port)), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (listener < 0 || ::bind(listener, generic, size) != 0 || ::listen(listener, SOMAXCONN) != 0 ||
      ::getsockname(listener, generic, &size) != 0) {
    throw Error(ExitCode::environment, "port ", port, ": cannot listen: ", std::generic_category().message(errno),
                "; choose another with --master_port or MASTER_PORT");
  }
  return {listener, ntohs(address.sin_port)};
}

std::string own_address_towards(const std::string& host) {
  addrinfo* found = nullptr;
  const addrinfo wanted{.ai_socktype = SOCK_DGRAM};
  if (const int status = ::getaddrinfo(host.c_str(), "9", &wanted, &found); status != 0) {
    throw Error(ExitCode::environment, host, ": cannot find this host: ", ::gai_strerror(status),
                "; correct --master_addr or MASTER_ADDR");
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  // IPv4 comes first, so that all ranks pick the same family.
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
      const int probe = one->ai_family == family ? ::socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
      if (probe < 0) continue;
      sockaddr_storage own{};
      auto* generic = reinterpret_cast<sockaddr*>(&own);
      socklen_t size = sizeof own;
      std::array<char, NI_MAXHOST> text{};
      const bool is_known = ::connect(probe, one->ai_addr, one->ai_addrlen) == 0 &&
                            ::getsockname(probe, generic, &size) == 0 &&
                            ::getnameinfo(generic, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0;
      ::close(probe);
      if (is_known) return text.data();
    }
  }
  throw Error(ExitCode::environment, host, ": no network leads there; correct --master_addr or MASTER_ADDR");
}

}  // namespace trainctl::dist
