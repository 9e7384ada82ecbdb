package bench;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import org.springframework.cache.Cache;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.serializer.Jackson2JsonRedisSerializer;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;

/** Spring's Redis cache, called directly, so without the cost of a proxy for @Cacheable. */
final class SpringCache {
  private static final int KEYS = 1000;

  private final Cache cache;

  record Order(long id, String note) {}

  SpringCache(URI url) throws IOException {
    var connections = new LettuceConnectionFactory(
        LettuceConnectionFactory.createRedisConfiguration(url.toString()));
    connections.afterPropertiesSet();
    var json = SerializationPair.fromSerializer(new Jackson2JsonRedisSerializer<>(Order.class));
    cache = RedisCacheManager.builder(connections)
        .cacheDefaults(RedisCacheConfiguration.defaultCacheConfig().serializeValuesWith(json))
        .build()
        .getCache("bench");
    var mapper = new ObjectMapper();
    for (int key = 0; key < KEYS; key++) {
      cache.put(String.valueOf(key), mapper.readValue(Payload.of(key), Order.class));
    }
  }

  static String version() {
    return "Spring Data Redis " + RedisCacheManager.class.getPackage().getImplementationVersion();
  }

  void hit(int count, int threads) throws Exception {
    var pool = Executors.newFixedThreadPool(threads);
    var running = IntStream.range(0, threads)
        .mapToObj(first -> pool.submit(() -> takeTurns(first, count, threads)))
        .toList();
    for (var thread : running) {
      thread.get();
    }
    pool.shutdown();
  }

  private void takeTurns(int first, int count, int threads) {
    for (int number = first; number < count; number += threads) {
      int key = number % KEYS;
      var found = cache.get(String.valueOf(key), Order.class);
      Steps.expect(found != null && found.id() == Payload.FIRST_ID + key, "a miss");
    }
  }
}
