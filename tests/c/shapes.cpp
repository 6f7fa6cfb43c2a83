namespace geometry {
struct Named { virtual ~Named() {} int id = 7; };
struct Sized { double width = 2, height = 3; static int count; };
class Box : public Named, public Sized { public: short depth = 4; };
enum class Side : unsigned char { Left, Right = 200 };

Side last_side = Side::Right;
Box *make_box() { return new Box; }
double area(const Sized &sized) { return sized.width * sized.height; }
extern "C" float scale(float length) { return 2 * length; }
extern "C" { int unit_count = 3; }
}
