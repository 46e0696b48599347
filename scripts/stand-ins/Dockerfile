# Stand-ins for the official images, from Debian's packages. They have only what docker-compose.yml relies on.
FROM binferry-stand-in/debian AS debian
RUN printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d && apt-get update
ENV DEBIAN_FRONTEND=noninteractive

FROM debian AS mariadb
RUN groupadd -r -g 999 mysql && useradd -r -u 999 -g mysql mysql \
    && apt-get install -y --no-install-recommends mariadb-server \
    && rm -rf /var/lib/mysql /etc/mysql/mariadb.conf.d/50-server.cnf && install -d -o mysql -g mysql /var/lib/mysql /run/mysqld
COPY mariadb-entrypoint healthcheck.sh /usr/local/bin/
ENTRYPOINT ["mariadb-entrypoint"]

FROM debian AS rabbitmq
RUN apt-get install -y --no-install-recommends rabbitmq-server && echo '[rabbitmq_management].' > /etc/rabbitmq/enabled_plugins
USER rabbitmq
CMD ["/usr/lib/rabbitmq/bin/rabbitmq-server"]

FROM debian AS rust
RUN apt-get install -y --no-install-recommends g++ make libssl-dev zlib1g-dev pkg-config
ENV PATH=/toolchain/bin:$PATH

FROM binferry-stand-in/debian AS python
RUN apt-get update && apt-get install -y --no-install-recommends python3-pika
