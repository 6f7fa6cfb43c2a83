// A C++ host: handles that release themselves, a lambda that scripts call, and a lent std::vector.
#include <cmath>
#include <functional>
#include <iostream>
#include <stdexcept>
#include <string>
#include <trufa.h>
#include <vector>

static void check(trufa_status status) {
    if (status != TRUFA_OK) throw std::runtime_error(trufa_error_message());
}

// It can be neither copied nor moved, so each handle has one owner.
struct Pinned {
    Pinned() = default;
    Pinned(const Pinned &) = delete;
};

struct Context : Pinned {
    trufa_context handle{};
    Context() { check(trufa_context_new(nullptr, &handle)); }
    ~Context() { trufa_context_free(handle); }
};

struct Value : Pinned {
    trufa_context cx;
    trufa_value handle{};
    explicit Value(trufa_context cx) : cx(cx) {}
    ~Value() { trufa_release(cx, handle); }

    double number(trufa_member member) const {
        Value found(cx);
        double number;
        check(trufa_get_member(cx, handle, member, &found.handle));
        check(trufa_to_number(found.handle, &number));
        return number;
    }
};

template <typename T> struct Loan : Value {
    Loan(const Value &type, std::vector<T> &data) : Value(type.cx) {
        check(trufa_lend_array(cx, type.handle, data.data(), data.size(), sizeof(T), TRUFA_WRITABLE, &handle));
    }
    ~Loan() { trufa_end_loan(cx, handle); }
};

struct Function : Value {
    using Body = std::function<double(double)>;

    Function(trufa_context cx, Body body) : Value(cx) {
        auto destroy = [](void *body) { delete static_cast<Body *>(body); };
        check(trufa_new_function(cx, call, new Body(std::move(body)), destroy, &handle));
    }

    // An exception must not leave a callback.
    static trufa_status call(trufa_context cx, void *body, const trufa_value *arguments, size_t count) noexcept try {
        double argument;
        check(trufa_to_number(count > 0 ? arguments[0] : trufa_nil(), &argument));
        return trufa_return(cx, trufa_number((*static_cast<Body *>(body))(argument)));
    } catch (const std::exception &error) {
        return trufa_fail(TRUFA_HOST, error.what());
    }
};

// Scripts get the declaration as text.
#define SHARED(...) \
    __VA_ARGS__     \
    static const char *DECLARATIONS = #__VA_ARGS__;
SHARED(struct Order {
    double price, total;
    int32_t quantity;
    uint8_t region;
};)

static const char *SCRIPT = R"(
return function(orders, tax_rate)
  local rate, units = tax_rate(1), 0
  for i = 0, #orders - 1 do
    local order = orders[i]
    order.total = order.price * order.quantity * (order.region == 1 and 1 + rate or 1)
    units = units + order.quantity
  end
  return { units = units }
end)";

int main() try {
    std::vector<Order> orders(100000, Order{8.0, 0.0, 3, 1});
    Context context;
    trufa_context cx = context.handle;

    Value type(cx), price(cx), summary(cx);
    check(trufa_declare(cx, DECLARATIONS));
    check(trufa_find_type(cx, "struct Order", sizeof(Order), &type.handle));
    check(trufa_eval(cx, "price.lua", SCRIPT, &price.handle));
    Function tax_rate(cx, [rates = std::vector{0.0, 0.25}](double region) { return rates.at(std::lround(region)); });
    {
        Loan<Order> loan(type, orders);
        trufa_value arguments[] = {loan.handle, tax_rate.handle};
        check(trufa_call(cx, price.handle, arguments, 2, &summary.handle, 1));
    }
    std::cout << summary.number(trufa_intern("units")) << " units, and the last total is " << orders.back().total << '\n';
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
