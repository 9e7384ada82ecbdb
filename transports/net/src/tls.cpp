#include <mailroom/net/tls.hpp>

#include <mailroom/error.hpp>

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

namespace mailroom::net {
namespace {

void load(SSL_CTX* context, const tls_files& files) {
  const auto check = [](int result, std::string_view what, const std::string& path) {
    if (result != 1)
      throw needs_repair{fmt::format("cannot use the {} in '{}': {}; give a PEM file with no "
                                     "passphrase, and the key that belongs to the certificate",
                                     what, path, last_tls_error())};
  };
  // Or OpenSSL would ask at the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  check(files.ca.empty() ? SSL_CTX_set_default_verify_paths(context)
                         : SSL_CTX_load_verify_file(context, files.ca.c_str()),
        "certificate authority", files.ca);
  if (files.certificate.empty())
    return;
  check(SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()), "certificate",
        files.certificate);
  const auto& key = files.key.empty() ? files.certificate : files.key;
  check(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), "key", key);
}

} // namespace

void tls_deleter::operator()(SSL* session) const {
  SSL_free(session);
}

tls_files::tls_files(const transports::server_access& access)
    : ca{access.readable_file("ca-file")}, certificate{access.readable_file("cert-file")},
      key{access.readable_file("key-file")} {}

tls_session begin_tls(const tls_files& files, const std::string& host, const std::string& name) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context{SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free};
  if (!context)
    fail_handshake(name, last_tls_error());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  load(context.get(), files);

  tls_session session{SSL_new(context.get())};
  if (!session)
    fail_handshake(name, last_tls_error());
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session.get()), host.c_str()) != 1 &&
      (SSL_set1_host(session.get(), host.c_str()) != 1 ||
       SSL_set_tlsext_host_name(session.get(), host.c_str()) != 1))
    throw needs_repair{fmt::format("no certificate can name {}; check the URL", name)};
  ERR_clear_error();
  return session;
}

void require_trusted(const SSL* session, const std::string& name) {
  if (const auto verdict = SSL_get_verify_result(session); verdict != X509_V_OK)
    throw needs_repair{fmt::format("the certificate of {} is not trusted: {}; name its authority "
                                   "in ca-file, and use a host name that it lists",
                                   name, X509_verify_cert_error_string(verdict))};
}

void fail_handshake(const std::string& name, std::string_view cause) {
  throw needs_repair{fmt::format("TLS with {} failed: {}; check that the port speaks TLS, and give "
                                 "a cert-file and key-file that it trusts",
                                 name, cause)};
}

std::string last_tls_error() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown cause";
}

} // namespace mailroom::net
